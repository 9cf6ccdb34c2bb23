import { load } from "cheerio";

export const cases = {
  "a page": () => {
    const $ = load("<ul><li class=a>bl&aring;<li><a href='/b'>b</ul>");
    $("li:not(.a) a").addClass("seen");
    return [$("li.a").text(), $("a").attr("href"), $.html()];
  },
};
