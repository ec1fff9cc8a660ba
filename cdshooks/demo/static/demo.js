// Plays the EHR: builds hook calls, shows their cards, sends feedback and launches the app.

const $ = (selector) => document.querySelector(selector);
const patient = $("main").dataset.patient;
// Dismissals are kept per clinician, so each visit is a new one and starts with every card.
const user = `Practitioner/synthetic-${crypto.randomUUID()}`;
const changes = new Map();
let shown = null; // the call whose cards are on the page
let newest = 0;

async function send(url, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const reply = await fetch(url, body && { ...post, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error((await reply.json()).issue[0].diagnostics);
  return reply;
}

/** Runs an action, and says on the page why it failed if it does. */
const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    $("#status").textContent = `That failed: ${error.message}`;
  }
};

async function callHook(note = "") {
  const turn = ++newest;
  const draft = $("#draft").value;
  const hook = draft ? "order-select" : "patient-view";
  const options = {
    hook,
    draft,
    changes: [...changes].map((change) => change.join("-")).join(),
    prefetch: $("#fetching").checked && "none",
  };
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => value));
  const source = `${location.origin}/demo/requests/${patient}?${query}`;
  const service = `${location.origin}/cds-services/wardlight-${hook}`;

  $("#cards").ariaBusy = "true";
  const request = await (await send(source)).json();
  request.context.userId = user;
  const began = performance.now();
  const response = await (await send(service, request)).json();
  const took = Math.round(performance.now() - began);
  const html = await (await send("/demo/cards", response)).text();
  if (turn !== newest) return;

  shown = { source, service, request, response };
  $("#cards").innerHTML = html; // escaped by the server
  $("#cards").ariaBusy = "false";
  const count = `${response.cards.length} card${response.cards.length === 1 ? "" : "s"}`;
  $("#status").textContent = `${note} ${hook} answered with ${count} in ${took} ms.`.trim();
  $("#risk-now").textContent = response.cards[0]?.summary ?? "";
}

const refresh = reporting(() => callHook());

function showDial(dial) {
  const { unit, digits } = dial.dataset;
  const isCharted = changes.has(dial.name) || !("uncharted" in dial.dataset);
  const gap = /^[/%]/.test(unit) ? "" : " ";
  const text = isCharted ? dial.valueAsNumber.toFixed(digits) + gap + unit : "not charted";
  dial.ariaValueText = $(`#${dial.name}-shown`).textContent = text;
  dial.parentElement.classList.toggle("changed", changes.has(dial.name));
}

const showDials = () => document.querySelectorAll(".dial input").forEach(showDial);

function feedBack(button, outcome, details) {
  const card = button.closest("[data-card]").dataset.card;
  const item = { card, outcome, outcomeTimestamp: new Date().toISOString(), ...details };
  return send(`${shown.service}/feedback`, { feedback: [item] });
}

async function accept(button) {
  await feedBack(button, "accepted", { acceptedSuggestions: [{ id: button.dataset.accept }] });
  const line = document.createElement("li");
  line.textContent = `Accepted, unsigned: ${button.textContent}`;
  $("#basket").append(line);
  button.disabled = true;
  button.prepend("✓ ");
  $("#status").textContent = "Accepted, and the feedback is stored. An EHR would now open the draft.";
}

async function dismiss(button) {
  const reason = { system: button.dataset.system, code: button.dataset.dismiss };
  await feedBack(button, "overridden", { overrideReason: { reason } });
  await callHook("Dismissed for a while, unless the patient gets worse.");
}

async function launch(button) {
  const { fhirServer, context } = shown.request;
  const launchUrl = button.dataset.launch;
  const parameters = { patient: context.patientId };
  const reply = await send(`${fhirServer}/_services/smart/Launch`, { launchUrl, parameters });
  const query = new URLSearchParams({ iss: fhirServer, launch: (await reply.json()).launch_id });
  $("#app iframe").src = $("#app-window").href = `${launchUrl}?${query}`;
  $("#app").show();
}

const curl = () =>
  `curl -s '${shown.source}' |\n  curl -s -H 'Content-Type: application/json' -d @- ${shown.service}`;

let pause;
$("#dials").addEventListener("input", ({ target }) => {
  changes.set(target.name, target.value);
  showDial(target);
  clearTimeout(pause);
  pause = setTimeout(refresh, 60);
});
$("#dials").addEventListener("reset", () => {
  changes.clear();
  setTimeout(showDials); // once the form has its first values back
  refresh();
});
addEventListener("keydown", ({ key }) => key === "Escape" && $("#app").close());
$("#draft").addEventListener("change", refresh);
$("#fetching").addEventListener("change", refresh);
$("#cards").addEventListener("click", reporting(async ({ target }) => {
  if (target.dataset.accept) await accept(target);
  if (target.dataset.dismiss) await dismiss(target);
  if (target.dataset.launch) await launch(target);
}));
$("#show-wire").addEventListener("click", reporting(() => {
  $("#curl").textContent = curl();
  $("#request").textContent = JSON.stringify(shown.request, null, 2);
  $("#response").textContent = JSON.stringify(shown.response, null, 2);
  $("#wire").showModal();
}));
$("#copy-curl").addEventListener("click", reporting(async () => {
  await navigator.clipboard.writeText(curl());
  $("#status").textContent = "Copied. Paste it into a terminal.";
}));

const chosen = $(".ward [aria-current]").parentElement;
const ward = chosen.parentElement;
ward.scrollTo(chosen.offsetLeft - 40, chosen.offsetTop - ward.clientHeight / 2);
showDials();
refresh();
