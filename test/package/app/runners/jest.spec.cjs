require("./cases.cjs")(globalThis, require("fulmen"), require("fulmen/models"));
