// Talks with the page that frames the portal. Only the operator's sites can frame it, so the parent needs no check.
"use strict";

if (parent !== window) {
  const tell = (type, more) => parent.postMessage({ type: "webhooks-portal:" + type, ...more }, "*");
  document.body.classList.add("embedded");
  new ResizeObserver(() => tell("height", { height: Math.ceil(document.body.getBoundingClientRect().height) })).observe(document.body);

  const end = document.querySelector("#link-end time");
  if (end) tell("expiry", { expiresAt: end.dateTime });

  const form = document.getElementById("new-link");
  if (form) {
    addEventListener("message", ({ source, data }) => {
      if (source !== parent || data?.type !== "webhooks-portal:link") return;
      // The ended page leaves the history, or Back would only lead to it and renew it again.
      document.getElementById("link").value = data.url;
      if (form.method === "get") return location.replace(form.action + "?" + new URLSearchParams(new FormData(form)));
      history.replaceState(null, "", form.dataset.home);
      form.submit();
    });
    const again = document.getElementById("try-again");
    again.hidden = false;
    again.addEventListener("click", () => tell("expired"));
    // If the last new link has failed too, asking by itself would never end.
    if (!form.querySelector(".problem") && !new URLSearchParams(location.search).has("next")) tell("expired");
  }

  // The parent does the scrolling, and is still where the last page was left. It must first take the new height.
  if (document.referrer.startsWith(location.origin + "/portal/") && !form && !location.hash) {
    setTimeout(() => (document.activeElement.matches("[aria-invalid], [tabindex]") ? document.activeElement : document.body.querySelector("header, h1"))
      .scrollIntoView({ block: "nearest" }), 100);
  }
}
