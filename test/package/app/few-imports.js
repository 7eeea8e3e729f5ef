import { jit, ones } from "fulmen";

console.log(jit((x) => x.add(1))(ones([2])).tolist());
