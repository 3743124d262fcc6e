// Links into folded parts, and printing.

document.documentElement.classList.add("scripted");

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  for (let fold = target?.closest("details"); fold; fold = fold.parentNode.closest("details")) {
    fold.open = true;
  }
  return target;
}

addEventListener("click", ({ target }) => {
  const address = target.closest("a")?.getAttribute("href");
  if (address?.startsWith("#")) reveal(address);
});
addEventListener("hashchange", () => reveal(location.hash)?.scrollIntoView());
reveal(location.hash)?.scrollIntoView();

// Paper cannot be unfolded.
let unfolded = [];
addEventListener("beforeprint", () => {
  unfolded = [...document.querySelectorAll("details:not([open])")];
  for (const details of unfolded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
});
