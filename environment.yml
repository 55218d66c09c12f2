# The whole kit, for an instructor or a lecturer. Students get a smaller file in the handout.
name: hw3
channels:
  - conda-forge
dependencies:
  - python=3.15
  - pip
  # The kit, with the libraries that pyproject.toml lists: numpy, scikit-learn, matplotlib,
  # JupyterLab, nbgrader and the rest.
  - pip:
      - --editable .
