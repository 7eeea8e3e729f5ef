// What the tuner needs of a kernel in C.

import type { Schedule } from "../../codegen/simd/schedule.js";
import type { Launcher } from "../../device/backend.js";
import { Tuner } from "../../device/tuner.js";
import { CompilerError } from "../../host/toolchain.js";
import type { Kernel } from "../../kernel/kernel.js";
import type { NativeBackend } from "./backend.js";
import type { NativeSymbol } from "./linker.js";
import { otherSchedules, renderAs } from "./render/kernel.js";

const STEPS_PER_MILLISECOND = 2e6;

export function tunerOf(backend: NativeBackend, kernel: Kernel, usual: NativeSymbol): Tuner<Schedule> {
  const { linker, queues } = backend;
  const { target } = linker.toolchain;
  const launcherOf =
    (symbol: NativeSymbol): Launcher =>
    (launch) =>
      queues.of(launch.stream).launch(symbol, launch);
  return new Tuner(launcherOf(usual), {
    backend,
    stepsPerMillisecond: STEPS_PER_MILLISECOND,
    candidates: () => ({ source: usual.key, others: otherSchedules(kernel, target) }),
    compile(schedules) {
      const symbols = schedules.map((schedule) => linker.find(renderAs(kernel, schedule, target)));
      return () => {
        try {
          linker.start(symbols);
          if (symbols.some(({ build }) => build && !build.run.hasEnded())) return undefined;
          linker.require(symbols);
        } catch (error) {
          // The program has done well enough without them.
          if (!(error instanceof CompilerError)) throw error;
        }
        return symbols.map((symbol) => launcherOf(symbol.isLoaded ? symbol : usual));
      };
    },
  });
}
