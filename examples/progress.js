import { plot } from "asciichart";
import { SingleBar } from "cli-progress";

/** Calls `step`, which gives a loss, `steps` times under a progress bar, and then plots the loss. */
export function showTraining(steps, step) {
  const progress = new SingleBar({ format: "{bar} step {value} of {total}, loss {loss}, {eta_formatted} left" });
  const losses = [];
  progress.start(steps, 0, { loss: "?" });
  for (let i = 1; i <= steps; i++) {
    const loss = step();
    // A read waits for the device, so only as many are made as the plot has columns.
    if (i % Math.ceil(steps / 60) === 0) losses.push(loss.item());
    progress.update(i, { loss: losses.at(-1)?.toFixed(2) ?? "?" });
  }
  progress.stop();
  console.log(`${plot(losses, { height: 10 })}\nloss ${losses[0].toFixed(2)} -> ${losses.at(-1).toFixed(2)}`);
}
