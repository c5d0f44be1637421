"""The look of the report."""

from typing import Any

from .drawing import GREY, INK

FIGURES: dict[Any, Any] = {
    # Text stays text: the page is smaller, and the browser finds a font for any script.
    "svg.fonttype": "none",
    "svg.hashsalt": "theano-sysid",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9.5,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.edgecolor": GREY,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#edf0f3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#52606d",
    "ytick.labelcolor": "#52606d",
    "lines.linewidth": 1.4,
}

CSS = """
* { box-sizing: border-box }
body { margin: 0; background: #f3f5f7; color: #1f2933; overflow-wrap: anywhere;
  font: 15px/1.55 system-ui, -apple-system, "Segoe UI", Helvetica, Arial, sans-serif }
main { max-width: 1080px; margin: auto; padding: 40px 20px }
header { padding: 0 4px }
h1 { margin: 0 0 4px; font-size: 28px; line-height: 1.2; letter-spacing: -.01em }
h2 { margin: 0 0 8px; font-size: 19px }
p { margin: 4px 0 12px; color: #52606d }
section { margin-top: 22px; padding: 22px 26px; background: #fff; border: 1px solid #e0e5ea;
  border-radius: 10px }
.warning { padding: 9px 14px; border-left: 4px solid #d55e00; border-radius: 4px;
  background: #fdf1e7; color: #6b3000 }
.checks { display: grid; grid-template-columns: minmax(0, 1fr) repeat(3, minmax(0, 2fr)); gap: 10px;
  align-items: center; margin-bottom: 10px }
h3 { margin: 0; font-size: 15px }
.check { padding: 8px 12px; border-radius: 6px; font-size: 13px; line-height: 1.3; height: 100% }
.check { display: flex; flex-wrap: wrap; align-items: baseline; justify-content: space-between }
.check strong { font-size: 20px; width: 70% }
.check em { font-style: normal; font-weight: 600; text-transform: uppercase;
  font-size: 11px; letter-spacing: .05em }
.good { background: #e3f3ec; color: #0b5a3f }
.fair { background: #fdf5d9; color: #6a5100 }
.poor { background: #fbe4dc; color: #8a2300 }
ul { margin: 0 0 8px; padding-left: 20px; columns: 2 320px }
.table { overflow-x: auto; margin-bottom: 12px }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 7px 12px 7px 0; border-bottom: 1px solid #edf0f3; text-align: left;
  vertical-align: baseline }
th { min-width: 7.5em; font-weight: 600 }
thead th { min-width: 0; border-color: #c9d1d9; color: #52606d; font-size: 13px }
thead th, .numbers td { white-space: nowrap }
.numbers tr > :not(:first-child) { padding: 7px 0 7px 16px; text-align: right }
.numbers td:nth-child(-n+3) { color: #0072b2; font-size: 17px; font-weight: 600 }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(270px, 1fr)); gap: 0 22px }
.pairs { grid-template-columns: repeat(auto-fill, minmax(min(400px, 100%), 1fr)) }
figure { margin: 14px 0 4px; break-inside: avoid }
img { display: block; width: 100% }
figcaption, .small { margin-top: 4px; color: #616e7c; font-size: 13px; line-height: 1.45 }
figcaption b { color: #1f2933 }
@media (max-width: 600px) { main { padding: 20px 8px } section { padding: 14px }
  .checks { grid-template-columns: 1fr } }
@media print { body { background: none } main, section { padding: 0; border: 0 } }
"""
