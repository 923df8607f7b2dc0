import { html } from "./dom.js";

const api = await (await fetch("openapi.json")).json();

// Descriptions mark code with backticks.
const prose = (text = "") => text.split("`").map((part, i) => (i % 2 ? html("code", {}, part) : part));

function typeOf(schema = {}) {
  if (schema.$ref) return schema.$ref.split("/").pop();
  if (schema.anyOf) return schema.anyOf.filter((option) => option.type !== "null").map(typeOf).join(" or ");
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.type === "array") return `list of ${typeOf(schema.items)}`;
  const range = schema.maximum ? `, ${schema.minimum} to ${schema.maximum}` : "";
  return (schema.format ?? schema.type ?? "text") + range;
}

const row = (name, type, description) =>
  html("tr", {}, html("th", {}, html("code", {}, name)), html("td", {}, type), html("td", {}, prose(description)));
const table = (caption, rows) => rows.length > 0 && html("table", {}, html("caption", {}, caption), rows);
const contentOf = (part) => part?.content && typeOf(Object.values(part.content)[0].schema);

function route(path, method, { description, parameters = [], requestBody, responses }) {
  const withDefault = ({ default: usual }) => (typeof usual === "number" ? `; default ${usual}` : "");
  return html(
    "section",
    {},
    html("h2", {}, html("code", {}, `${method.toUpperCase()} ${path}`)),
    html("p", {}, prose(description), requestBody && ` The JSON body is a ${contentOf(requestBody)}.`),
    table("Parameters", parameters.map((p) => row(p.name, typeOf(p.schema) + withDefault(p.schema), p.description))),
    table("Replies", Object.entries(responses).map(([status, r]) => row(status, contentOf(r), r.description))),
  );
}

const shape = ([name, { properties }]) =>
  table(name, Object.entries(properties).map(([field, schema]) => row(field, typeOf(schema), schema.description)));

document.getElementById("reference").append(
  html("p", {}, prose(api.info.description)),
  ...Object.entries(api.paths).flatMap(([path, methods]) => Object.entries(methods).map((m) => route(path, ...m))),
  html("section", {}, html("h2", {}, "Shapes"), Object.entries(api.components.schemas).map(shape)),
);
