// booktools/figures.py writes every frame into the page. The sliders select the visible frame.
document.addEventListener("input", ({ target }) => {
  const figure = target.closest("figure.plot");
  if (!figure) return;
  const sliders = [...figure.querySelectorAll(".slider input")];
  // Frames are numbered in row-major order: the last slider varies fastest.
  const frame = sliders.reduce((sum, { max, value }) => sum * (Number(max) + 1) + Number(value), 0);
  for (const element of figure.querySelectorAll("[data-frame]")) {
    element.toggleAttribute("hidden", Number(element.dataset.frame) !== frame);
  }
  const readout = figure.querySelector("output > :not([hidden])").textContent;
  for (const slider of sliders) slider.setAttribute("aria-valuetext", readout);
});
