// Rasterize the map's dots into a pixel buffer, which is fast without a GPU.
import { clamp } from "./vectors.js";

/** One colour for each cluster, legible on both themes, as little-endian 0xBBGGRR. */
const CLUSTER_COLOURS = [
  0xd98a2b, 0x1f7be8, 0x6fae1d, 0xb06fd6, 0x1fb0d9, 0xc9c23a, 0xe0668c, 0x5c5ce6,
];
const MUTED_COLOUR = 0xa89a8e;

/** Return [dx, dy, alpha] for each pixel of an antialiased disc. */
function buildDisc(radius, opacity) {
  const pixels = [];
  const extent = Math.ceil(radius);
  for (let dy = -extent; dy <= extent; dy++) {
    for (let dx = -extent; dx <= extent; dx++) {
      const coverage = clamp(radius + 0.5 - Math.hypot(dx, dy), 0, 1);
      if (coverage > 0.05) pixels.push([dx, dy, Math.round(255 * opacity * coverage)]);
    }
  }
  return pixels;
}

/** Draw the words `visible` at `positions`, in CSS pixels. Without `clusters`, all are grey. */
export function drawDots(context, image, pixelRatio, positions, visible, clusters) {
  const { width, height } = image;
  const pixels = new Uint32Array(image.data.buffer).fill(0);
  const spacing = Math.sqrt((width * height) / (visible.length || 1));
  const disc = buildDisc(clamp(0.24 * spacing, 0.5, 6 * pixelRatio), clusters ? 0.6 : 0.3);
  const offsets = Int32Array.from(disc, ([dx, dy]) => dy * width + dx);
  const alphas = Uint8Array.from(disc, ([, , alpha]) => alpha);
  const margin = Math.max(...disc.map(([dx]) => dx));
  const maxAlpha = clusters ? 215 : 120;
  for (let i = visible.length - 1; i >= 0; i--) {
    const index = visible[i];
    const column = Math.round(positions[2 * index] * pixelRatio);
    const row = Math.round(positions[2 * index + 1] * pixelRatio);
    if (column < margin || column >= width - margin || row < margin || row >= height - margin)
      continue;
    const colour = clusters ? CLUSTER_COLOURS[clusters[index]] : MUTED_COLOUR;
    for (let j = 0; j < offsets.length; j++) {
      const offset = row * width + column + offsets[j];
      const oldAlpha = pixels[offset] >>> 24;
      const alpha = Math.min(maxAlpha, oldAlpha + alphas[j]);
      pixels[offset] =
        (alpha << 24) | (2 * alphas[j] >= oldAlpha ? colour : pixels[offset] & 0xffffff);
    }
  }
  context.putImageData(image, 0, 0);
}
