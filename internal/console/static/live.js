// Keeps the part with the id "live" up to date, and says whether it is. It follows console.js.
"use strict";

const liveState = document.getElementById("live-state");

function say(tone, text) {
  liveState.hidden = !text;
  liveState.className = "live " + tone;
  if (liveState.textContent !== text) liveState.textContent = text;
}

const rowsOf = (part) => [...part.querySelectorAll("[data-row]")].map((row) => row.dataset.row).join();

// An update must not move a row from under the pointer, or take the keyboard's place or a selection.
function reasonToWait(part, fresh) {
  const selection = getSelection();
  if (part.querySelector("tbody:hover") && rowsOf(fresh) !== rowsOf(part) && !matchMedia("(pointer: coarse)").matches) return "the pointer is on the list";
  if (!selection.isCollapsed && part.contains(selection.anchorNode)) return "text is selected";
  if (part.querySelector(":focus-visible:not([data-focus]), details[open]")) return "you are using this part";
  return "";
}

// Each form's "once" is new in every answer, and is no change.
const contentOf = (part) => part.outerHTML.replaceAll(/name="once" value="\w+"/g, "");

async function keepLive() {
  let shown = null;
  for (let part; (part = document.getElementById("live"))?.dataset.every; ) {
    if (liveState.hidden) say("good", "Live");
    await new Promise((resolve) => setTimeout(resolve, Number(part.dataset.every)));
    if (document.hidden) continue;
    const answer = await fetch(location.href, { signal: AbortSignal.timeout(8000) }).catch(() => null);
    if (answer?.redirected || [401, 403, 404].includes(answer?.status)) return location.reload();
    const html = answer?.ok && (await answer.text().catch(() => null));
    if (!html) {
      say("bad", "Not up to date: the server does not answer");
      continue;
    }
    const page = new DOMParser().parseFromString(html, "text/html");
    const fresh = page.getElementById("live");
    // Another tab has signed in for another tenant, whose rows must not show under this one's name.
    if (!fresh || page.body.dataset.tenant !== document.body.dataset.tenant) return location.reload();
    const changed = contentOf(fresh) !== shown;
    const reason = changed && reasonToWait(part, fresh);
    say(reason ? "warn" : "good", reason ? "Updates wait while " + reason : "Live");
    if (changed && !reason) {
      shown = contentOf(fresh);
      enhance(fresh);
      part.replaceWith(fresh);
    }
  }
  say("", "");
}

keepLive();
