import Handlebars from "handlebars";

Handlebars.registerHelper("upper", (text) => text.toUpperCase());
Handlebars.registerPartial("line", "{{@index}}: {{upper name}}");

export const cases = {
  "a template": () =>
    Handlebars.compile("{{#each lines}}{{> line}}, {{/each}}")({ lines: [{ name: "<å>" }, { name: "b" }] }),
};
