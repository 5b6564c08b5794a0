// Talking to the server. Every request is safe to repeat, so a lost one is simply sent again.

const RETRY_MS = 1500;
const TIMEOUT_MS = 35000;

export const link = Object.fromEntries(new URLSearchParams(location.search));

// Storage can be blocked, as in some frames. The page then works until it is reloaded.
export function remember(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
  } catch {}
}

export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(key));
  } catch {
    return null;
  }
}

let secret = "";

// One secret per participant id, so that two in one browser stay apart.
export function identify(idParameters) {
  const names = idParameters.map((name) => name.toLowerCase());
  const ids = Object.keys(link).filter((name) => names.includes(name.toLowerCase())).map((name) => link[name]);
  const key = `secret ${location.pathname} ${ids.sort()}`;
  const bytes = [...crypto.getRandomValues(new Uint8Array(24))];
  secret = recall(key) ?? bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  remember(key, secret);
}

export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Resolves to the server's answer, which holds `error` if it refused.
export async function request(path, body) {
  const offline = document.getElementById("offline");
  for (;;) {
    try {
      const response = await fetch(`api/${path}`, {
        method: body ? "POST" : "GET",
        headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
        body: body && JSON.stringify(body),
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (response.status < 500) {
        const answer = await response.json();
        offline.hidden = true;
        return response.ok ? answer : { error: answer.error ?? "That did not work." };
      }
    } catch {}
    offline.hidden = false;
    path = path.split("?")[0]; // ask for an answer at once, so that the banner goes when it can
    await pause(RETRY_MS);
  }
}
