for (const graph of document.querySelectorAll(".flame")) {
  const boxes = graph.querySelector(".frames");
  const number = (box, name) => Number(box.style.getPropertyValue(name));
  const frames = [...boxes.children].map((box) => ({ box, left: number(box, "--x"), width: number(box, "--w") }));

  boxes.addEventListener("click", ({ target }) => {
    const chosen = frames.find(({ box }) => box === target);
    if (!chosen) return;
    boxes.style.setProperty("--from", chosen.left);
    boxes.style.setProperty("--span", chosen.width);
  });

  graph.querySelector("input").addEventListener("input", ({ target }) => {
    const wanted = target.value.trim().toLowerCase();
    // A frame comes before those that it calls, so a match inside another adds nothing to the share.
    let share = 0;
    let covered = 0;
    for (const { box, left, width } of frames) {
      const name = box.title.slice(0, box.title.lastIndexOf(": ")).toLowerCase();
      const matches = wanted !== "" && name.includes(wanted);
      box.classList.toggle("match", matches);
      if (matches && left + width / 2 > covered) {
        share += width;
        covered = left + width;
      }
    }
    graph.querySelector("output").textContent = wanted && `${(share * 100).toFixed(1)}% of the time`;
  });
}
