// Queries that the tests evaluate in a page, in any browser. They use none of the site's scripts.
window.probes = {
  async waitForLayout() {
    await window.MathJax?.startup?.promise;
    await document.fonts.ready;
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
    for (const animation of document.getAnimations()) animation.finish();
  },

  /** Scroll to the visible match of `selector` at `index`, and return its centre as [x, y]. */
  getClickPoint(selector, index) {
    const element = [...document.querySelectorAll(selector)]
      .filter((match) => match.checkVisibility())
      .at(index);
    element.scrollIntoView({ block: "center", behavior: "instant" });
    const box = element.getClientRects()[0];
    return [box.x + box.width / 2, box.y + box.height / 2];
  },

  getSearchResults: () =>
    [...document.querySelectorAll("#search-results li")].map((item) => ({
      url: item.querySelector("a").getAttribute("href"),
      // biome-ignore lint/performance/useDomNodeTextContent: the tests check the rendered text
      excerpt: item.querySelector(".context")?.innerText,
      highlights: [...item.querySelectorAll(".highlighted")].map((span) => span.textContent),
    })),

  getHighlightsInViewport: () =>
    [...document.querySelectorAll("article .highlighted")]
      .filter(
        (span) =>
          span.getBoundingClientRect().top > 0 && span.getBoundingClientRect().bottom < innerHeight,
      )
      .map((span) => span.textContent),

  getOpenSolutionIndices: () =>
    [...document.querySelectorAll(".solution > section")].flatMap((body, i) =>
      body.offsetHeight ? [i] : [],
    ),

  /** Return each formula, table and listing that an ancestor or the viewport clips. */
  findClippedElements() {
    const clipped = [];
    for (const element of document.querySelectorAll("article :is(mjx-math, table, pre)")) {
      if (!element.checkVisibility()) continue;
      const contents = new Range();
      contents.selectNodeContents(element);
      const { left, right } = (
        element.matches("mjx-math:has(mjx-run), pre") ? contents : element
      ).getBoundingClientRect();
      let clippingBox = null;
      let cue = null;
      for (let box = element; box; box = box.parentElement) {
        const bounds = box.getBoundingClientRect();
        const canClip =
          box === document.documentElement || getComputedStyle(box).overflowX !== "visible";
        if (canClip && (right > bounds.right + 3 || left < bounds.left - 3)) clippingBox ??= box;
        const previous = box.previousElementSibling;
        // biome-ignore lint/performance/useDomNodeTextContent: the tests check the rendered text
        if (/^Scroll sideways/.test(previous?.innerText)) cue ??= previous;
      }
      if (!clippingBox) continue;
      const isScrollable = /auto|scroll/.test(getComputedStyle(clippingBox).overflowX);
      const text = (element.closest("mjx-container") ?? element).textContent.trim().slice(0, 60);
      clipped.push({
        tag: element.localName,
        text,
        hasCue: isScrollable && Boolean(cue?.offsetHeight),
      });
    }
    return clipped;
  },

  /** Return the number of visible scroll cues, excluding those of listings. */
  countScrollCues: () =>
    [...document.querySelectorAll(".scroll-cue:not(:has(+ .highlight))")].filter((cue) =>
      cue.checkVisibility(),
    ).length,

  /** Return the WCAG contrast ratio of each plotted colour with the page's background. */
  measureContrasts() {
    const context = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
    const linearize = (value) =>
      value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
    // The result includes the offset of 0.05 in WCAG's ratio.
    const measureLuminance = (color, filter = "none", opacity = 1) => {
      Object.assign(context, {
        fillStyle: getComputedStyle(document.body).backgroundColor,
        filter: "none",
        globalAlpha: 1,
      });
      context.fillRect(0, 0, 1, 1);
      Object.assign(context, { fillStyle: color, filter, globalAlpha: opacity });
      context.fillRect(0, 0, 1, 1);
      const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map((value) =>
        linearize(value / 255),
      );
      return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
    };
    const background = measureLuminance("transparent");
    const ratios = {};
    for (const curve of document.querySelectorAll(
      ".panels path[clip-path], .panels [clip-path] > use",
    )) {
      const { stroke, strokeOpacity, opacity, fill, fillOpacity } = getComputedStyle(curve);
      const isMarker =
        curve.matches("use") &&
        fill !== "none" &&
        fill !== "rgb(255, 255, 255)" &&
        Number(fillOpacity) > 0;
      const [color, alpha] = isMarker
        ? [fill, fillOpacity * opacity]
        : [stroke, strokeOpacity * opacity];
      if (color === "none" || (curve.matches("path") && fill !== "none")) continue;
      const panels = curve.closest(".panels");
      const label = `${color} at ${alpha} in “${panels.ariaLabel.slice(0, 40)}”`;
      if (label in ratios) continue;
      const foreground = measureLuminance(color, getComputedStyle(panels).filter, alpha);
      ratios[label] = Math.max(foreground / background, background / foreground);
    }
    return ratios;
  },
};
