// The page's whole state is in its address, so a link, a reload and Back all restore it.

const LIST_CONTROLS = ["search", "model", "platform", "category", "status", "order"];
const VIEWS = [[LIST_CONTROLS, drawList], [["heat-model"], drawHeat], [["curve-platform"], drawCurves]];
const NO_FILTERS = Object.fromEntries(LIST_CONTROLS.map((id) => [id, ""]));
let drawn = null;

const currentState = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

function addressWith(changes) {
  const entries = Object.entries({ ...currentState(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

function go(changes, method = "pushState") {
  history[method](null, "", addressWith(changes));
  render();
}

function showOnly(filters) {
  go({ ...NO_FILTERS, ...filters });
  byId("list").scrollIntoView();
}

function render() {
  const state = currentState();
  for (const [controls, draw] of VIEWS) {
    for (const control of controls.map(byId)) {
      const value = state[control.id] ?? "";
      if (control.value !== value) control.value = value;
      if (control.selectedIndex === -1) control.selectedIndex = 0;
    }
    if (!drawn || controls.some((id) => drawn[id] !== state[id])) draw();
  }
  drawn = state;
  const candidate = candidates.find(({ address }) => address === state.answer);
  if (candidate) openAnswer(candidate);
  else byId("detail").close();
}

for (const control of VIEWS.flatMap(([controls]) => controls.map(byId))) {
  // Typing makes one step of history, and not one for each letter.
  const isTyping = () => control.id === "search" && currentState().search;
  control.oninput = () => go({ [control.id]: control.value }, isTyping() ? "replaceState" : "pushState");
}
byId("clear").onclick = () => go(NO_FILTERS);
byId("close").onclick = () => go({ answer: "" });
byId("detail").onclose = () => byId("detail").open || !currentState().answer || go({ answer: "" });
// A browser puts old values back into the controls before it shows the page.
window.onhashchange = window.onpageshow = render;
render();
