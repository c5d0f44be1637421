"""The model families. Each proposes starts and priors, and says how it is best trained."""
