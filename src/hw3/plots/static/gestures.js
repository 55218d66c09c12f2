// Translate pointer, wheel and key events on `element` into calls on `plot`.
import { setAttributes } from "./dom.js";

/** A pointer that moves less than this many pixels has clicked, not dragged. */
const CLICK_TOLERANCE = 6;
const PAN_KEYS = {
  ArrowLeft: [60, 0],
  ArrowRight: [-60, 0],
  ArrowUp: [0, 60],
  ArrowDown: [0, -60],
};

export function attachGestures(element, plot) {
  const pointers = new Map();
  let dragDistance = 0;
  const getPosition = ({ clientX, clientY }) => {
    const { left, top } = element.getBoundingClientRect();
    return [clientX - left, clientY - top];
  };
  const getDistance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

  setAttributes(element, {
    onpointerdown(event) {
      if (event.button) return;
      if (!pointers.size) dragDistance = 0;
      pointers.set(event.pointerId, getPosition(event));
      element.setPointerCapture(event.pointerId);
    },
    onpointermove(event) {
      const [position, previous] = [getPosition(event), pointers.get(event.pointerId)];
      if (!previous) return plot.hover(position);
      pointers.set(event.pointerId, position);
      dragDistance += getDistance(position, previous);
      const other = [...pointers.values()].find((candidate) => candidate !== position);
      if (other)
        plot.zoom(getDistance(position, other) / (getDistance(previous, other) || 1), other);
      else if (dragDistance > CLICK_TOLERANCE)
        plot.pan(position[0] - previous[0], position[1] - previous[1]);
    },
    onpointerup(event) {
      if (pointers.delete(event.pointerId) && dragDistance <= CLICK_TOLERANCE)
        plot.select(getPosition(event));
    },
    onpointercancel: (event) => pointers.delete(event.pointerId),
    onpointerleave: () => plot.hover(null),
    onwheel(event) {
      // In a notebook, the wheel scrolls the page until the plot has the focus.
      if (!(event.ctrlKey || element.matches(":focus, .standalone *, :fullscreen *"))) return;
      event.preventDefault();
      const rate = event.deltaMode ? 0.06 : event.ctrlKey ? 0.008 : 0.002;
      plot.zoom(Math.exp(-rate * event.deltaY), getPosition(event));
    },
    onkeydown(event) {
      const { key } = event;
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (PAN_KEYS[key]) plot.pan(...PAN_KEYS[key]);
      else if (["+", "=", "-"].includes(key)) plot.zoom(key === "-" ? 1 / 1.5 : 1.5);
      else if (key === "0") plot.resetCamera();
      else if (key === "Enter") plot.select(plot.centre, Infinity);
      else return;
      event.preventDefault();
    },
  });
}
