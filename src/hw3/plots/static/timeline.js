// The play button, and a slider over the loss curve.
import { createHtml, createSvg } from "./dom.js";
import { TRANSITION_MS } from "./plot.js";
import { formatCount } from "./query.js";

/** Return each frame's mean loss since the previous frame. Frame 0 has the first step's loss. */
function averageLosses({ losses, lastFrame }) {
  const getStep = (frame) => Math.max(0, Math.round((frame * losses.length) / lastFrame));
  return Array.from({ length: losses.length ? lastFrame + 1 : 0 }, (_, frame) => {
    const start = Math.min(getStep(frame - 1), losses.length - 1);
    const interval = losses.slice(start, Math.max(getStep(frame), start + 1));
    return interval.reduce((total, loss) => total + loss) / interval.length;
  });
}

export class Timeline {
  /** `onSeek` receives the progress of training, from 0 to 1. */
  constructor(onSeek) {
    this.onSeek = onSeek;
    this.button = createHtml(
      "button",
      { type: "button", class: "play", onclick: () => this.setPlaying(!this.timer) },
      "Play",
    );
    this.slider = createHtml("input", {
      type: "range",
      "aria-label": "Training step",
      oninput: () => {
        this.setPlaying(false);
        this.seek(this.slider.valueAsNumber);
      },
    });
    this.curves = createSvg("svg", { viewBox: "0 -0.08 1 1.16", preserveAspectRatio: "none" });
    this.readout = createHtml("div", { class: "readout" });
    const track = createHtml("div", { class: "track" }, this.curves, this.slider);
    this.element = createHtml("div", { class: "timeline" }, this.button, track, this.readout);
  }

  seek(frame) {
    this.onSeek(frame / this.lastFrame);
  }

  setPlaying(isPlaying) {
    clearInterval(this.timer);
    this.timer =
      isPlaying &&
      setInterval(() => {
        if (this.frame < this.lastFrame && this.element.isConnected) this.seek(this.frame + 1);
        else this.setPlaying(false);
      }, 1.25 * TRANSITION_MS);
    this.button.textContent = isPlaying ? "Pause" : "Play";
    if (isPlaying && this.frame === this.lastFrame) this.seek(0);
  }

  /** `tables` are the displayed tables that have several frames. */
  show(tables, progress) {
    this.element.hidden = !tables.length;
    if (!tables.length) return this.setPlaying(false);
    const [{ lastFrame, losses }] = tables;
    Object.assign(this, { lastFrame, frame: Math.round(progress * lastFrame) });
    Object.assign(this.slider, { max: lastFrame, value: this.frame });
    const curves = tables.map(averageLosses);
    const [min, max] = [Math.min(...curves.flat()), Math.max(...curves.flat())];
    const current = curves.map((curve) => Math.round(progress * (curve.length - 1)));
    this.curves.replaceChildren(
      ...curves.flatMap((curve, index) => {
        const points = curve.map((loss, frame) => [
          frame / (curve.length - 1),
          (max - loss) / (max - min || 1),
        ]);
        return [
          createSvg("polyline", { class: "guide", points: points.join(" ") }),
          createSvg("polyline", {
            class: `loss group-${index}`,
            points: points.slice(0, current[index] + 1).join(" "),
          }),
        ];
      }),
    );
    const total = losses.length || lastFrame;
    this.readout.replaceChildren(
      createHtml(
        "div",
        {},
        `step ${formatCount(Math.round(progress * total))} of ${formatCount(total)}`,
      ),
      ...curves.map((curve, index) =>
        createHtml(
          "b",
          { class: `group-${index}` },
          curve.length ? `loss ${curve[current[index]].toFixed(2)} ` : "",
        ),
      ),
    );
  }
}
