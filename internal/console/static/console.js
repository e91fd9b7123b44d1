// Every page works without this file. It adds local times, live updates, confirmations and copying.
"use strict";

const localTime = new Intl.DateTimeFormat(undefined, {
  day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23",
});

function enhance(part) {
  for (const time of part.querySelectorAll("time")) time.textContent = localTime.format(new Date(time.dateTime));
  for (const button of part.querySelectorAll("[data-copy]")) button.hidden = !navigator.clipboard;
}

// An update must not take the keyboard's place, or a selection, from someone who is reading.
function inUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement) || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

async function keepLive() {
  let shown = null;
  for (let part; (part = document.getElementById("live"))?.dataset.every; ) {
    await new Promise((resolve) => setTimeout(resolve, Number(part.dataset.every)));
    if (document.hidden || inUse(part)) continue;
    const answer = await fetch(location.href).catch(() => null);
    if (answer?.redirected || answer?.status === 403) return location.reload();
    if (!answer?.ok) continue;
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    // Another tab has signed in for another tenant, whose rows must not show under this one's name.
    if (page.body.dataset.tenant !== document.body.dataset.tenant) return location.reload();
    const fresh = page.getElementById("live");
    if (!fresh || fresh.outerHTML === shown || inUse(part)) continue;
    shown = fresh.outerHTML;
    enhance(fresh);
    part.replaceWith(fresh);
  }
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset?.copy) return;
  await navigator.clipboard.writeText(document.getElementById(target.dataset.copy).textContent);
  target.textContent = "Copied";
});

// A page that answers a form takes its own address, so that reloading it does not post again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address + location.hash);

enhance(document);
keepLive();
