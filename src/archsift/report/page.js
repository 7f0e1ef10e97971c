// Joins the tables to the browser's history, and to the links and buttons of the whole page.
const stored = (id) => JSON.parse(document.getElementById(id).text);
const tables = new Map();
for (const [name, columns] of Object.entries(stored("columns"))) {
  tables.set(name, new Table(document.querySelector(`[data-table=${name}]`), columns, remember));
}

// Each entry of the history keeps the tables' views, so they survive Back and a reload.
function remember() {
  history.replaceState(Object.fromEntries([...tables].map(([name, table]) => [name, table.view])), "");
}

function arrive() {
  const views = history.state;
  for (const [name, table] of tables) table.show(views?.[name] ?? table.view);
  if (views) return;
  remember();
  if (location.hash.startsWith("#trial-")) tables.get("trials")?.reveal(Number(location.hash.slice(7)));
}

function configOf(number) {
  const lines = stored("configs")
    .filter(([, , places]) => places[number] !== null)
    .map(([key, texts, places]) => `  ${JSON.stringify(key)}: ${texts[places[number]]}`);
  return `{\n${lines.join(",\n")}\n}`;
}

async function copy(button) {
  const json = configOf(Number(button.dataset.copy));
  try {
    await navigator.clipboard.writeText(json);
    button.dataset.label ??= button.textContent;
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = button.dataset.label), 3000);
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    const text = document.querySelector("dialog pre");
    text.textContent = json;
    text.parentElement.showModal();
    getSelection().selectAllChildren(text);
  }
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("[data-trial], [data-copy]");
  if (!target) return;
  if (target.dataset.copy) return void copy(target);
  event.preventDefault();
  // A new entry first, so that Back returns to the filters that this may drop.
  location.hash = `trial-${target.dataset.trial}`;
  tables.get("trials").reveal(Number(target.dataset.trial));
});
addEventListener("popstate", arrive);
arrive();
