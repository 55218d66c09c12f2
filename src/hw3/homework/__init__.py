"""The checks that students run.

specs       the compiled items, and the given numbers
selfcheck   `hw3.check`, `hw3.hint`, `hw3.solved` and `hw3.summary`
session     what has run in the kernel, and the timeout of a check
rendering   the HTML and text of a check and the summary
colab       the set-up of a Colab session
"""
