# A one-table plant: one file with a row for each part, and no historian.
#
#   uv run rca analyze configs/moulding.yaml
#
# The data is simulated (see data/README.md). press-3 starts to crack parts halfway through, and
# one lot of granulate stains them.

name: Moulding cell

sources:
  - kind: units                  # `unit`, `time` and `batch` are optional, and have our names here
    files: ../data/moulding/parts.csv

steps:                           # in process order, each with the columns that belong to it
  - name: dry
    machine: dry_machine         # the column that names the step's machine
    factors: [lot, dew_point, air]   # labels or numbers
  - name: mould
    machine: mould_machine
    factors: [operator, melt, hold_pressure, cushion]

given: [product]                 # always adjusted for, never blamed

outcomes:
  # Every label but `pass` is a defect code, and each code gets a ranking of its own.
  - {name: result, good: [pass]}
  # Other kinds of outcome:
  #   {name: result, bad: [NOK]}             pass or fail
  #   {name: pinholes, count: true}          defects on a unit
  #   {name: shrinkage, worse: higher}       a measurement
  #   {name: width, limits: [49.5, 50.5]}    a measurement with a tolerance
