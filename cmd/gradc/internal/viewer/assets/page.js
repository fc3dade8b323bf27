"use strict";

// The choice of a function and a view.

const views = { Graph: graphView, Memory: memoryView, Kernels: kernelsView, Profile: profileView, Training: trainingView, Diagnostics: diagnosticsView };
const funcs = model.funcs ?? [];
const findings = model.findings ?? [];
const chooser = document.getElementById("func");
let currentView = findings.some((finding) => finding.severity === "error") ? "Diagnostics" : "Graph";

function render() {
  const func = funcs[chooser.selectedIndex];
  document.getElementById("tabs").replaceChildren(...Object.keys(views).map((name) =>
    html("button", { id: name.toLowerCase(), click: () => { currentView = name; render(); }, ...(name === currentView && { "aria-current": "page" }) },
      name === "Diagnostics" && findings.length > 0 ? `${name} (${findings.length})` : name)));
  const view = document.getElementById("view");
  view.replaceChildren(func || currentView === "Diagnostics" ? views[currentView](func) : empty("The model has no functions."));
  view.scrollTo(0, 0);
  for (const canvas of view.querySelectorAll(".canvas")) canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
}

function showFunction() {
  render();
  const func = funcs[chooser.selectedIndex];
  if (!func) return;
  const facts = [count(func.nodes?.length ?? 0, "node")];
  if (func.plan) facts.push(count(func.plan.tasks?.length ?? 0, "step"), `arena ${size(func.plan.arena)}`);
  document.getElementById("summary").textContent = facts.join(" · ");
  show({ title: func.name, places: [func.place] });
}

chooser.append(...funcs.map((func) => html("option", {}, func.name)));
chooser.selectedIndex = Math.max(funcs.findIndex((func) => func.training.terms), 0);
chooser.addEventListener("change", showFunction);
showFunction();
