// Every page works without this file. It adds local times, confirmations, copying, and a jump to what a form led to.
"use strict";

const timeParts = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const localTime = new Intl.DateTimeFormat(undefined, timeParts);
const timeWithYear = new Intl.DateTimeFormat(undefined, { ...timeParts, year: "numeric" });

function enhance(part) {
  for (const time of part.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    time.textContent = (date.getFullYear() === new Date().getFullYear() ? localTime : timeWithYear).format(date);
  }
  for (const button of part.querySelectorAll("[data-copy]")) button.hidden = !navigator.clipboard;
}

// The server writes and reads a time field in UTC. Here it is in the browser's zone, as every other time is.
function useLocalTime(field) {
  const minutesEast = (date) => -date.getTimezoneOffset();
  field.closest("label").querySelector("[data-zone]").textContent = localTime.resolvedOptions().timeZone;
  if (field.defaultValue && field.value.slice(0, 16) === field.defaultValue.slice(0, 16)) { // or else the browser has restored it
    const time = new Date(field.defaultValue + "Z");
    field.value = new Date(time.getTime() + minutesEast(time) * 60000).toISOString().slice(0, field.defaultValue.length);
  }
  field.form.addEventListener("formdata", ({ formData }) => {
    if (!field.value) return;
    const minutes = minutesEast(new Date(field.value));
    formData.set(field.name, field.value + (minutes < 0 ? "-" : "+") + new Date(Math.abs(minutes) * 60000).toISOString().slice(11, 16));
  });
}

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches?.("[data-copy]")) return;
  await navigator.clipboard.writeText(target.parentElement.querySelector("code").textContent);
  target.textContent = "Copied";
});

// A page that answers a form takes its own address, so that reloading it does not post again.
const address = document.querySelector("[data-address]")?.dataset.address;
if (address) history.replaceState(null, "", address + location.hash);

enhance(document);
document.querySelectorAll("[type=datetime-local]").forEach(useLocalTime);

const outcome = document.querySelector("[aria-invalid]") ?? document.querySelector("[role=alert][tabindex], [data-focus]");
outcome?.focus({ preventScroll: true });
outcome?.scrollIntoView({ block: outcome.matches("fieldset") ? "start" : "center" });
