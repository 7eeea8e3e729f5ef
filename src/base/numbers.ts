/** The least multiple of `unit` that is not below `number`. */
export const roundUp = (number: number, unit: number): number => Math.ceil(number / unit) * unit;
