"""What the paper reports, and the names that the study gives to its systems and methods."""

LINEAR, RNN, PRETRAINED, CAUSAL = "n4sid_em", "rnn", "rnn_pretrained", "rnn_pretrained_causal"
AUTO, RESIDUAL, GRU, LSTM = "auto", "residual", "gru", "lstm"
PLAIN_LINEAR, FLOOR = "n4sid_em_without_refit", "noise_floor"
PAPER_METHODS = (LINEAR, RNN, PRETRAINED)
METHOD_LABELS = {
    LINEAR: "N4SID–EM",
    RNN: "RNN without pretraining",
    PRETRAINED: "RNN with pretraining",
    CAUSAL: "RNN with causal pretraining",
    GRU: "GRU",
    LSTM: "LSTM",
    AUTO: "Automatic choice",
    RESIDUAL: "Residual network",
}

LOSSES = ("filtering", "inference", "total")

# Tables 1 to 3, in the order of LOSSES.
PAPER_LOSSES = {
    "linear_msd": {
        LINEAR: (0.0162, 0.0922, 0.0562),
        RNN: (0.1629, 0.1612, 0.1620),
        PRETRAINED: (0.0180, 0.1235, 0.0735),
    },
    "nonlinear_msd": {
        LINEAR: (0.0008, 0.0787, 0.0418),
        RNN: (0.0252, 0.1745, 0.1038),
        PRETRAINED: (0.0053, 0.2091, 0.1126),
    },
    "mdof_msd": {
        LINEAR: (0.4819, 1.0286, 0.7580),
        RNN: (0.3598, 0.8967, 0.6310),
        PRETRAINED: (0.0367, 0.5994, 0.3209),
    },
}
SYSTEM_NAMES = tuple(PAPER_LOSSES)
SHORT_NAMES = {"linear_msd": "linear", "nonlinear_msd": "nonlinear", "mdof_msd": "MDOF"}
ARM = "mdof_msd"

# Cells of the paper that set our noise levels and our cubic spring.
CALIBRATED = {
    ("linear_msd", LINEAR, "filtering"),
    ("nonlinear_msd", LINEAR, "filtering"),
    ("nonlinear_msd", LINEAR, "inference"),
    ("mdof_msd", PRETRAINED, "filtering"),
}
