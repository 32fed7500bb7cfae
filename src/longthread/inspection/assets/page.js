// The bill, and the chosen step.

const ROLES = { tools: "Tools", system: "System", user: "User", assistant: "Assistant", tool: "Result", digest: "Digest" };
const CHANGES = {
  tightened: ["tightened", "Laid out more tightly, with nothing lost."],
  excerpted: ["excerpt", "Too large for its share of the budget, so the model saw an excerpt."],
  hidden: ["hidden", "A hide rule put a placeholder in its place."],
  thinking_removed: ["no thinking", "Its thinking was signed against a prefix that has since changed."],
  repaired: ["repaired", "Repaired, so that providers accept it."],
  added: ["added", "Nobody said this. It keeps the request valid."],
};
const ABSENCES = {
  compacted: ["Compacted", "To keep requests within the budget, a digest stands for these. Recall can read them."],
  outside_window: ["Slid out", "These were outside the sliding window. Recall can read them."],
  hidden: ["Hidden", "A hide rule dropped these results with their calls. Recall can read them."],
  removed: ["Removed", "These were taken out of the conversation."],
  empty: ["Empty", "Providers refuse a message with nothing in it."],
};
const LONGEST_UNFOLDED = 4; // Folding fewer rows would save too little space.
const PAGE = 100; // Rows are built this many at a time, so that choosing a step stays quick.
const firstUserMessage = texts.findIndex((text) => text.role === "user");

function showBills() {
  const { longthread, uncompressed, sliding_window } = figures.estimated;
  const priced = longthread.cost !== null;
  const size = (bill) => (priced ? bill.cost : bill.input_tokens);
  const largest = most([longthread, uncompressed, sliding_window].map(size));
  const row = (name, bill, warning) => {
    const share = bill.cached_tokens / bill.input_tokens;
    const bar = html("div", bill === longthread ? "bar ours" : "bar");
    bar.style.width = `${(100 * size(bill)) / largest}%`;
    return html(
      "li", "",
      html("div", "heading", html("span", "", name), html("b", "", priced ? dollars(bill.cost) : short(size(bill)))),
      bar,
      html("p", "quiet small", joined(`${short(bill.input_tokens)} tokens in`, `${percent(share)} cached`, warning)),
    );
  };
  const over = figures.window && steps.findIndex((s) => s.estimated.uncompressed.input_tokens > figures.window) + 1;
  fill(byId("bills"), [
    row("Longthread", longthread),
    row("No compression", uncompressed, over && `overflows the window at step ${whole(over)}`),
    row("Sliding window", sliding_window),
  ]);

  const saved = 1 - size(longthread) / size(uncompressed) || 0;
  const noun = priced ? "" : "input ";
  fill(byId("verdict"), Math.abs(saved) < 0.01
    ? [html("b", "", "About the same"), ` ${noun}as with no compression`]
    : [html("b", "", `${percent(Math.abs(saved))} ${saved > 0 ? "less" : "more"}`), ` ${noun}than with no compression`]);
  const paid = figures.reported?.cost;
  byId("method").textContent = [
    priced
      ? "Estimated at list prices, replies included, with a cache that never expires."
      : "Name a --model with a listed price to compare in dollars.",
    paid ? `By the usage that the provider reported, the run cost ${dollars(paid)}.` : "",
  ].join(" ");
}

// Each frame holds slices of the view before it, so views are rebuilt from the start.
function viewAt(index) {
  let view = [];
  for (const frame of frames.slice(0, index + 1)) {
    view = [].concat(...frame.view.map((piece) => (Array.isArray(piece) ? view.slice(...piece) : piece)));
  }
  return view;
}

// A <details> whose body is made only when it is first opened.
function fold(className, summary, body, open = false) {
  const details = html("details", className, html("summary", "", ...summary));
  const build = () => details.childElementCount === 1 && details.append(body());
  details.ontoggle = build;
  details.open = open;
  if (open) build();
  return details;
}

const tokensOf = (places) => sum(places.map((place) => texts[place].tokens));
const callsOf = (text) => (text.calls ?? []).map(([name, args]) => `${name}(${args})`);
const mediaOf = (text) => (text.media ?? []).map((kind) => `[${kind}]`);

function bodyOf(place) {
  const text = texts[place];
  const [change, original] = changes[place] ?? [];
  return html(
    "div", "body",
    change && html("p", "why", CHANGES[change][1]),
    text.thinking && html("pre", "thinking", text.thinking),
    text.content && html("pre", "", text.content),
    ...callsOf(text).map((call) => html("pre", "call", call)),
    ...mediaOf(text).map((mark) => html("p", "quiet", mark)),
    original != null && fold("original", [`The original, of ${counted(texts[original].tokens, "token")}`], () => bodyOf(original)),
  );
}

function messageRow(place, open = false) {
  const text = texts[place];
  const preview = [text.content?.slice(0, 200), ...callsOf(text), ...mediaOf(text)].join(" ").slice(0, 200);
  const summary = [
    html("span", "role", ROLES[text.role]),
    text.failed && html("span", "tag failed", "failed"),
    changes[place] && html("span", "tag", CHANGES[changes[place][0]][0]),
    html("bdi", "preview", preview),
    html("span", "id", text.id),
    html("span", "size", whole(text.tokens)),
  ];
  return fold(`message ${text.role}`, summary, () => bodyOf(place), open);
}

function paged(places) {
  const rest = places.slice(PAGE);
  const more = html("button", "more", `${whole(rest.length)} more`);
  more.onclick = () => {
    const rows = paged(rest);
    more.replaceWith(...rows);
    rows[0].firstChild.focus();
  };
  return [...places.slice(0, PAGE).map((place) => messageRow(place)), ...(rest.length ? [more] : [])];
}

function group(label, places, why, open) {
  const body = () => html("div", "rows", why && html("p", "why", why), ...paged(places));
  const summary = [html("span", "name", label), html("span", "count", counted(places.length, "message")), html("span", "size", whole(tokensOf(places)))];
  return fold("group", summary, body, open);
}

// What opens the conversation and each digest stay in sight; long stretches between them fold.
function foldedRows(places, opensDigests) {
  const stretches = [[]];
  for (const place of places) {
    if (place === firstUserMessage || ["tools", "system", "digest"].includes(texts[place].role)) stretches.push([place], []);
    else stretches.at(-1).push(place);
  }
  return stretches.flatMap((stretch) =>
    stretch.length > LONGEST_UNFOLDED
      ? group(`${texts[stretch[0]].id} to ${texts[stretch.at(-1)].id}`, stretch)
      : stretch.map((place) => messageRow(place, opensDigests && texts[place].role === "digest")),
  );
}

function showSeen(index, view) {
  const [first] = frames[index].view;
  const same = first?.[0] === 0 ? first[1] : 0;
  const [before, fresh] = [view.slice(0, same), view.slice(same)];
  const divider = (name, label, places) =>
    places.length && html("p", "divider", html("i", name), label, html("span", "size", whole(tokensOf(places))));
  const unseen = steps[index].reported ? steps[index].reported.input_tokens - tokensOf(view) : 0;
  fill(byId("seen"), [
    !figures.replayed && html("p", "why", "A log holds neither the tool definitions nor an agent’s own system prompt.",
      unseen > 0 && ` The provider counted ${counted(unseen, "token")} more than are listed here.`),
    divider("cached", "As in the step before", before),
    ...foldedRows(before, false),
    divider("uncached", "New or moved", fresh),
    ...foldedRows(fresh.slice(0, -1), true),
    fresh.length && messageRow(fresh.at(-1), true),
  ]);
  const { reply } = frames[index];
  fill(byId("reply"), reply === undefined ? [] : [html("h3", "", "What it replied"), html("div", "rows", messageRow(reply, true))]);
}

function showLeftOut(index, view) {
  const shown = new Set(view.map((place) => changes[place]?.[1] ?? place));
  const groups = [];
  for (let at = index; at >= 0; at--) {
    const gone = (frames[at].gone ?? []).filter(([place]) => !shown.has(place));
    for (const [place] of gone) shown.add(place);
    for (const [reason, found] of Map.groupBy(gone, ([, why]) => why)) {
      const places = found.map(([place]) => place);
      // A window slides at every step, which is one event to a reader.
      const last = groups.at(-1);
      if (last?.reason === reason && reason !== "compacted") Object.assign(last, { at, places: [...places, ...last.places] });
      else groups.push({ reason, at, until: at, places });
    }
  }
  const cut = view.filter((place) => ["excerpted", "hidden"].includes(changes[place]?.[0]));
  const rows = groups.map(({ reason, at, until, places }, order) => {
    const [name, why] = ABSENCES[reason];
    const when = at === until ? `step ${whole(at + 1)}` : `steps ${whole(at + 1)} to ${whole(until + 1)}`;
    return group(`${name} at ${when}`, places, why, !order);
  });
  if (cut.length) {
    const why = "The model saw an excerpt or a placeholder. These are the originals, which recall can read.";
    rows.unshift(group("Seen only in part", cut.map((place) => changes[place][1]), why, !rows.length));
  }
  fill(byId("left"), rows.length ? rows : [html("p", "why", "Nothing. The model saw the whole conversation.")]);
}

const slider = byId("slider");
const chart = new Chart(choose);
let chosen;

function choose(index) {
  if (index === chosen) return;
  chosen = index;
  const [charge, view] = [chargeOf(steps[index]), viewAt(index)];
  slider.value = index + 1;
  chart.mark(index);
  fill(byId("step"), [
    `Step ${whole(index + 1)} of ${whole(steps.length)}`,
    steps[index].compacted && html("span", "tag digest", "compacted"),
  ]);
  byId("step-facts").textContent = joined(
    counted(charge.input_tokens, "token") + (steps[index].reported ? " as reported" : ""),
    `${percent(charge.input_tokens / figures.budget)} of the budget`,
    `${whole(charge.cached_tokens)} cached`,
    charge.cost && dollars(charge.cost),
  );
  const targets = {
    "previous-compaction": steps.findLastIndex((step, at) => at < index && step.compacted),
    "next-compaction": steps.findIndex((step, at) => at > index && step.compacted),
    previous: index - 1,
    next: index + 1,
  };
  for (const [id, target] of Object.entries(targets)) {
    // Not `disabled`, which would take the keyboard's focus away.
    byId(id).ariaDisabled = !(target in steps);
    byId(id).onclick = () => target in steps && choose(target);
  }
  showSeen(index, view);
  showLeftOut(index, view);
}

document.title = `${title} · Longthread`;
byId("title").textContent = title;
byId("facts").textContent = joined(
  figures.replayed ? "Replayed through the engine" : "From the session’s log",
  figures.model,
  counted(steps.length, "step"),
  counted(figures.compactions, "compaction"),
);
slider.max = steps.length;
slider.oninput = () => choose(slider.valueAsNumber - 1);
showBills();
choose(figures.compactions ? steps.findIndex((step) => step.compacted) : steps.length - 1);
