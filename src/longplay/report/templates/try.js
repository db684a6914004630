const byId = (id) => document.getElementById(id);
let events = [], levels = [], searches = 0, refreshes = 0;

// Everything from the server goes in as text, never as markup.
function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.textContent = text;
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (byId("token").value) headers.Authorization = `Bearer ${byId("token").value}`;
  const reply = await fetch(path, body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers });
  const answer = await reply.json();
  if (reply.status === 401) byId("token").hidden = false;
  byId("problem").hidden = reply.ok;
  if (!reply.ok) byId("problem").textContent = JSON.stringify(answer.detail);
  return reply.ok ? answer : null;
}

function row({ item, title }, decision) {
  const name = title ?? item;
  const buttons = levels.map((feedback) => {
    const button = element("button", levels.length > 1 ? +feedback.toPrecision(3) : "Take");
    button.setAttribute("aria-label", `Give ${name} ${feedback}`);
    button.onclick = () => {
      if (decision) ask("feedback", { decision, item, feedback });
      events.push({ item, name, feedback });
      refresh();
    };
    return button;
  });
  return element("li", "", element("b", name), element("span", "", ...buttons), element("small", ""));
}

async function search() {
  const turn = ++searches;
  const answer = await ask(`items?q=${encodeURIComponent(byId("search").value)}`);
  if (!answer || turn !== searches) return;
  levels = answer.levels;
  byId("model").textContent = `by ${answer.name}`;
  byId("found").replaceChildren(...answer.items.slice(0, 6).map((found) => row(found)));
}

async function refresh() {
  const turn = ++refreshes;
  const history = events.map(({ item, feedback }) => ({ item, feedback }));
  const lines = events.map((event) => element("li", "", element("span", event.name), element("b", event.feedback)));
  byId("history").replaceChildren(...lines.reverse());
  const answer = await ask("recommend", { history, k: 6 });
  if (!answer || turn !== refreshes) return;
  const rows = answer.items.map((pick) => row(pick, answer.decision));
  byId("picks").replaceChildren(...rows);
  for (const [place, { item }] of answer.items.entries()) {
    if (turn !== refreshes) return;
    rows[place].lastChild.textContent = (await ask("explain", { history, item }))?.sentence ?? "";
  }
}

const start = () => search().then(refresh);
byId("search").oninput = search;
byId("token").onchange = start;
byId("reset").onclick = () => { events = []; refresh(); };
start();
