"""A wrong answer that no known mistake or repair explains, so that it goes to the review queue."""

UNEXPLAINED_COSINE = """\
def cosine(u, v):
    overlap = np.sum(np.sign(u) * v ** 3)
    return np.tanh(overlap / (2 + np.linalg.norm(u)))"""
