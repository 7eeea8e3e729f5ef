import { parseArgs } from "node:util";
import { UnavailableError } from "../base/errors.js";
import { systemToolchain } from "../host/toolchain.js";
import * as torch from "../index.js";
import { describeCache } from "./cache.js";

const GET_A_COMPILER =
  process.platform === "win32"
    ? "For native kernels, run under WSL."
    : `Install one (${process.platform === "darwin" ? "xcode-select --install" : "apt install gcc, or the like"}), or name it in CC.`;

function compiler(): string {
  try {
    const toolchain = systemToolchain();
    toolchain.build("int works;").output();
    return `${toolchain.name}, for ${toolchain.target.isa} with vectors of ${8 * toolchain.target.vectorBytes} bits`;
  } catch (error) {
    throw new UnavailableError(
      `${(error as Error).message}. CPU kernels run as WebAssembly, which is slower. ${GET_A_COMPILER}`,
    );
  }
}

/** Runs a generated kernel and a large product, which between them load every library. */
function gpu(device: torch.Device): string {
  const x = torch.ones([64, 64], { device });
  x.mm(x).sum().item();
  return torch.describeBackend(device);
}

export function run(args: string[]): void {
  parseArgs({ args });
  const gpus = Array.from({ length: Math.max(torch.cuda.deviceCount(), 1) }, (_, i) => `cuda:${i}` as const);
  const findings: (readonly [string, () => string])[] = [
    ["Node.js", () => `${process.version} on ${process.platform} ${process.arch}`],
    ["C compiler", compiler],
    ["CPU backend", () => torch.describeBackend("cpu")],
    ["threads", () => `${torch.getNumThreads()}`],
    ...gpus.map((device) => [`GPU ${device}`, () => gpu(device)] as const),
    ["cache", describeCache],
  ];
  for (const [name, find] of findings) {
    try {
      console.log(`ok       ${name.padEnd(12)} ${find()}`);
    } catch (error) {
      console.log(`missing  ${name.padEnd(12)} ${(error as Error).message}`);
    }
  }
}
