"use strict";

// The views that are lists: kernels, their times, loss terms and diagnostics.

function kernelsView({ plan }) {
  if (!plan) return empty("The model has errors, so there are no kernels.");
  if (!plan.tasks) return empty("This function needs no kernels.");
  return table(["Step", "Fused ops", "Writes", "Reads", "Line"], plan.tasks.map((task) => {
    const ops = html("td", {}, chip(task.kind, task.name.replaceAll("+", " ")));
    ops.style.paddingLeft = `${8 + 18 * task.depth}px`;
    const [writes, reads] = [task.out ?? [], task.in ?? []];
    return selectable(row([`${task.time}`, ops, some(writes, 3), some(reads, 4), unbroken(placeName(task.places[0]))]), () => ({
      title: task.name,
      facts: { step: `${task.time}, in the ${task.phase} phase`, writes: some(writes, 50), reads: some(reads, 50) },
      places: task.places,
    }));
  }));
}

function profileView({ timing }) {
  if (!timing) return empty("Run gradc view with -profile to time the kernels.");
  if (!timing.kernels) return empty(`On the back end ${timing.backend}, this function ran no kernels.`);
  const total = timing.kernels.reduce((sum, kernel) => sum + kernel.nanos, 0);
  const per = (amount, nanos) => (amount / Math.max(nanos, 1)).toFixed(1);
  return table(["Share", "µs a call", "GFLOP/s", "GB/s", "Kernel", "Line"], timing.kernels.map(({ name, place, nanos, flops, bytes }) =>
    selectable(row([`${per(100 * nanos, total)}%`, per(nanos, 1000), per(flops, nanos), per(bytes, nanos), name.replaceAll("+", " "), unbroken(placeName(place))]), () => ({
      title: name,
      facts: { "operands and results": size(Math.round(bytes)), measured: `over ${count(timing.calls, "call")} on ${timing.backend}` },
      places: [place],
    }))));
}

const effects = {
  "": { meaning: "The term does not read this parameter." },
  trains: { kind: "variable", meaning: "The term's gradient reaches this parameter, and updates it." },
  frozen: { kind: "pruned", meaning: "The term reads this parameter, which is frozen." },
  blocked: { kind: "gradient", meaning: "The term depends on this parameter, but no gradient gets through." },
  "not updated": { kind: "port", meaning: "A gradient could reach this parameter, but no update takes it from this loss." },
};

function trainingView({ training: { params, terms } }) {
  if (!params || !terms) return empty("This function trains no parameter.");
  const headings = terms.map((term) => selectable(html("th", {}, term.label, html("span", { class: "faint" }, placeName(term.place))), () => ({
    title: term.label,
    facts: { trains: some(params.filter((_, i) => term.effects[i] === "trains").map((p) => p.name)) || "nothing" },
    places: [term.place],
  })));
  return table(["Parameter", ...headings], params.map((param, i) => row([
    selectable(html("td", {}, param.name, html("span", { class: "faint" }, ` ${param.type}`)),
      () => ({ title: param.name, facts: { type: param.type }, places: [param.place] })),
    ...terms.map((term) => {
      const { kind, meaning } = effects[term.effects[i]];
      return selectable(html("td", {}, kind && chip(kind, term.effects[i])),
        () => ({ title: `${term.label} and ${param.name}`, facts: { effect: meaning }, places: [term.place, param.place] }));
    }),
  ])));
}

function diagnosticsView() {
  if (!model.findings) return empty("There are no errors and no warnings.");
  return html("div", {}, model.findings.map((finding) => html("section", { class: `finding ${finding.severity}` },
    html("h2", {}, `${finding.severity}: ${finding.code}`),
    finding.notes.map((note) => selectable(
      html("div", { class: "note" },
        html("div", {}, html("span", { class: "faint" }, placeName(note.place)), html("p", {}, note.message)),
        html("div", { class: "excerpt" }, code(model.places[note.place][0], 1))),
      () => ({ title: finding.code, facts: { [finding.severity]: note.message }, places: [note.place] }))),
    (finding.fixes ?? []).map((fix, i) => html("p", {}, html("b", {}, i === 0 ? "Fix: " : "Or: "), fix)))));
}
