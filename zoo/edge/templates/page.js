// Shows the reader's own time, and keeps the page fresh without disturbing the form or a download.
const address = new URL(location), zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const known = [...document.querySelector("[name=tz]").options].some(option => option.value === zone);
if (!address.searchParams.has("tz") && zone !== "UTC" && known) {
  address.searchParams.set("tz", zone);
  location.replace(address);
}

setInterval(async () => {
  const opened = [...document.querySelectorAll("#live details")].map(one => one.open);
  const response = await fetch(location).catch(() => null);
  const text = response?.ok && await response.text().catch(() => null);
  document.getElementById("stale").hidden = Boolean(text);
  if (!text) return;
  document.getElementById("live").replaceWith(new DOMParser().parseFromString(text, "text/html").getElementById("live"));
  document.querySelectorAll("#live details").forEach((one, place) => one.open = opened[place]);
}, 30_000);
