const [TICK_GAP, PLOT_MARGIN] = [6, 22]; // in pixels

/** The plot of numeric targets or of tags: the map's rows, on axes in place of discs. */
class TargetPlot extends RowMap {
  /** Leaves room for the ticks, and draws them with the guide lines. */
  background(pen, colour) {
    const { across, down, lines } = this.data;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    const size = Math.min(12, Math.max(9, (height - PLOT_MARGIN) / down.length - 2));
    pen.font = `${size}px ${getComputedStyle(this.canvas).fontFamily}`;
    const texts = down.map(([, text]) => {
      let characters = [...visible(text)].slice(0, 80);
      while (characters.length > 2 && pen.measureText(characters.join("")).width > width / 3) characters = [...characters.slice(0, -2), "\u2026"];
      return characters.join("");
    });
    const left = Math.max(...texts.map((text) => pen.measureText(text).width), 0) + 2 * TICK_GAP;
    this.frame = { left, top: TICK_GAP, width: width - left - PLOT_MARGIN, height: height - TICK_GAP - PLOT_MARGIN };

    pen.fillStyle = colour("--inset");
    pen.fillRect(left - TICK_GAP, 0, this.frame.width + 2 * TICK_GAP, this.frame.height + 2 * TICK_GAP);
    Object.assign(pen, { fillStyle: colour("color"), strokeStyle: colour("--neutral"), textAlign: "right", textBaseline: "middle" });
    down.forEach(([y], i) => pen.fillText(texts[i], left - 2 * TICK_GAP + 2, this.pixel(0, y)[1]));
    pen.textAlign = "center";
    const widest = Math.max(...across.map(([, text]) => pen.measureText(text).width), 0) + TICK_GAP;
    const stride = Math.ceil((widest * across.length) / this.frame.width);
    across.forEach(([x, text], i) => i % stride || pen.fillText(text, this.pixel(x, 1)[0], height - TICK_GAP));
    for (const [x0, y0, x1, y1] of lines) {
      pen.beginPath();
      pen.moveTo(...this.pixel(x0, y0));
      pen.lineTo(...this.pixel(x1, y1));
      pen.stroke();
    }
  }
}
