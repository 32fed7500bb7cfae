// The plot of tokens per step.

const MARGIN = { left: 44, right: 8, top: 22, bottom: 22 };

function ticks(highest, wanted) {
  const rough = Math.max(highest / wanted, 1);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = unit * [1, 2, 5, 10].find((factor) => unit * factor >= rough);
  return Array.from({ length: Math.floor(highest / gap) + 1 }, (_, index) => index * gap);
}

class Chart {
  #frame = byId("chart");
  #canvas = this.#frame.firstElementChild;
  #cursor = svg("rect", { class: "cursor", y: MARGIN.top, rx: 2 });
  #chosen = 0;
  #stride = 0;

  constructor(choose) {
    const tip = byId("tip");
    const point = (event) => {
      const x = event.clientX - this.#frame.getBoundingClientRect().left;
      const index = clamp(Math.floor((x - MARGIN.left) / this.#stride), 0, steps.length - 1);
      if (event.buttons) choose(index);
      tip.hidden = false;
      tip.textContent = `Step ${whole(index + 1)}: ${counted(chargeOf(steps[index]).input_tokens, "token")}`;
      tip.style.left = `${clamp(x - tip.offsetWidth / 2, 0, this.#frame.clientWidth - tip.offsetWidth)}px`;
    };
    this.#frame.onpointerdown = this.#frame.onpointermove = point;
    this.#frame.onpointerleave = () => (tip.hidden = true);
    this.#frame.onclick = () => byId("slider").focus({ preventScroll: true });
    new ResizeObserver(() => this.#draw()).observe(this.#frame);
  }

  mark(index) {
    const width = Math.max(this.#stride, 5);
    this.#chosen = index;
    this.#cursor.setAttribute("x", this.#x(index + 0.5) - width / 2);
    this.#cursor.setAttribute("width", width);
  }

  #x(index) {
    return MARGIN.left + index * this.#stride;
  }

  #draw() {
    const right = this.#frame.clientWidth - MARGIN.right;
    const floor = this.#frame.clientHeight - MARGIN.bottom;
    const charges = steps.map(chargeOf);
    const peak = most(charges.map((charge) => charge.input_tokens));
    // A budget far above the conversation would flatten it.
    const showsBudget = figures.budget < peak * 4;
    const highest = Math.max(peak, showsBudget ? figures.budget : 0) * 1.16;
    const y = (tokens) => floor - (floor - MARGIN.top) * Math.min(tokens / highest, 1);
    const rule = (name, at) => svg("path", { class: name, d: `M${MARGIN.left} ${at}H${right}` });
    this.#stride = (right - MARGIN.left) / steps.length;

    const gap = this.#stride > 5 ? Math.min(this.#stride * 0.1, 8) : 0;
    const bars = (name, from, to) => {
      const bar = (c, i) => `M${this.#x(i) + gap} ${y(from(c))}V${y(to(c))}H${this.#x(i + 1) - gap}V${y(from(c))}Z`;
      return svg("path", { class: name, d: charges.map(bar).join("") });
    };
    const uncut = steps.map((step) => step.estimated.uncompressed.input_tokens);
    const end = uncut.findIndex((tokens) => tokens > highest) + 1 || steps.length;
    const points = uncut.slice(0, end).map((tokens, i) => `${this.#x(i + 0.5)} ${y(tokens)}`);
    const radius = clamp((right - MARGIN.left) / figures.compactions / 2.5, 1.5, 4.5);
    const diamond = (i) =>
      `M${this.#x(i + 0.5)} ${12 - radius}l${radius} ${radius} ${-radius} ${radius} ${-radius} ${-radius}Z`;
    const budget = `Budget ${whole(figures.budget)}${showsBudget ? "" : ", far above"}`;

    this.#cursor.setAttribute("height", floor - MARGIN.top);
    fill(this.#canvas, [
      ...ticks(highest, 5).flatMap((tokens) => [
        rule("grid", y(tokens)),
        svg("text", { class: "end", x: MARGIN.left - 8, y: y(tokens) + 4 }, short(tokens)),
      ]),
      ...ticks(steps.length, right / 60).map(
        (n) => n && svg("text", { class: "middle", x: Math.min(this.#x(n - 0.5), right - 8), y: floor + 16 }, whole(n)),
      ),
      bars("cached", () => 0, (charge) => charge.cached_tokens),
      bars("uncached", (charge) => charge.cached_tokens, (charge) => charge.input_tokens),
      svg("path", { class: "uncompressed", d: `M${points.join("L")}` }),
      svg("path", { class: "compaction", d: steps.map((s, i) => (s.compacted ? diamond(i) : "")).join("") }),
      showsBudget && rule("budget", y(figures.budget)),
      this.#cursor,
      svg("text", { class: "end label", x: right - 6, y: showsBudget ? y(figures.budget) - 6 : 16 }, budget),
    ]);
    this.mark(this.#chosen);
  }
}

