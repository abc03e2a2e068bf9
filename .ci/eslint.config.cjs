// The type checker finds undefined names, and knows the browser's.
module.exports = [require("@eslint/js").configs.recommended, { rules: { "no-undef": "off" } }];
