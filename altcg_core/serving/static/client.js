const TOKEN = "altcg token";

// An error whose message is meant for the person at the page.
export class Problem extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const keepToken = (token) => sessionStorage.setItem(TOKEN, token);

// Calls the service. With a `body` it is a POST. A 503 that has no `detail` is an answer, as that of /health is.
export async function call(path, parameters = {}, body = undefined) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  const token = sessionStorage.getItem(TOKEN);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const options = { headers, signal: AbortSignal.timeout(60_000), ...(body && { method: "POST", body: JSON.stringify(body) }) };
  let reply, answer;
  try {
    reply = await fetch(`${path}?${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`, options);
    answer = await reply.json();
  } catch {
    const message = reply ? "The service failed to answer." : "The service cannot be reached. It may have been stopped.";
    throw new Problem(message, 503);
  }
  if (reply.status === 401) throw new Problem(token ? "That token is wrong." : "Enter the service's token.", 401);
  if (answer.detail) throw new Problem(answer.detail, reply.status);
  return answer;
}
