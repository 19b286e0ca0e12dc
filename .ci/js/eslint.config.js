import js from "@eslint/js";

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc reports unknown names, and knows which belong to the browser and which to Node.
      "no-undef": "off",
      eqeqeq: ["error", "smart"],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Text must stay text; make elements instead.",
        })),
      ],
    },
  },
];
