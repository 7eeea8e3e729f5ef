// The launch of a kernel that makes a convolution's target.

import { inlined } from "../epilogue.js";
import type { Script, ScriptLaunch } from "../script.js";
import { CHANNEL, type Convolution, GROUP, hasWholeVectors } from "./geometry.js";

/** After the fields of `launch`, the kernel takes whether it stores vectors, and then an epilogue. */
export function launchForTarget(script: Script, launch: ScriptLaunch, { target, epilogue }: Convolution): void {
  const [storesVectors, columns] = [hasWholeVectors(target), target.shape[GROUP] * target.shape[CHANNEL]];
  const finish = epilogue && storesVectors ? inlined(epilogue, target, columns) : undefined;
  const fields = [...launch.fields, Number(storesVectors), ...(finish?.fields ?? [0])];
  script.launch({ ...launch, file: finish?.variantOf(launch.file) ?? launch.file, fields });
  script.appliesEpilogue = finish !== undefined;
}
