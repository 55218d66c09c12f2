// Linear algebra on plain arrays.

export const clamp = (value, min, max) => Math.min(Math.max(value, min), max);

export function dot(u, v) {
  let total = 0;
  for (let i = 0; i < u.length; i++) total += u[i] * v[i];
  return total;
}

export function normalize(vector) {
  const length = Math.sqrt(dot(vector, vector)) || 1;
  const unit = new Float64Array(vector);
  for (let i = 0; i < unit.length; i++) unit[i] /= length;
  return unit;
}

/** Return the sum of `vectors`, each multiplied by `getWeight(index)`. */
export function sumVectors(vectors, getWeight) {
  const total = new Float64Array(vectors[0].length);
  vectors.forEach((vector, index) => {
    const weight = getWeight(index);
    for (let i = 0; i < total.length; i++) total[i] += weight * vector[i];
  });
  return total;
}

export const subtract = (u, v) => u.map((value, i) => value - v[i]);

/**
 * Fit a 2-component PCA to a query's few vectors, by power iteration.
 * Return `project(vector)`, which gives [x, y], and the plane's share of the variance.
 */
export function fitPlane(vectors) {
  const mean = sumVectors(vectors, () => 1 / vectors.length);
  let residuals = vectors.map((vector) => subtract(vector, mean));
  const sumSquares = () => residuals.reduce((total, row) => total + dot(row, row), 0);
  const totalVariance = sumSquares() || 1;
  const axes = [0, 1].map(() => {
    let axis = normalize(sumVectors(residuals, (index) => Math.sin(index + 1)));
    for (let step = 0, change = 1; step < 120 && change > 1e-10; step++) {
      const next = normalize(sumVectors(residuals, (index) => dot(residuals[index], axis)));
      [axis, change] = [next, 1 - dot(axis, next)];
    }
    const sign = dot(residuals[0], axis) > 0 ? -1 : 1; // the first vector is at the bottom left
    residuals = residuals.map((row) => sumVectors([row, axis], (i) => (i ? -dot(row, axis) : 1)));
    return axis.map((value) => sign * value);
  });
  return {
    project: (vector) => axes.map((axis) => dot(subtract(vector, mean), axis)),
    variance: 1 - sumSquares() / totalVariance,
  };
}
