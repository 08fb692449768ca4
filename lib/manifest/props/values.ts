/** One value, or a list of which any may match. */
export type Values = string | readonly string[];

/** One item stands for a list of it. */
export type OneOrMore<T> = T | readonly T[];

/** A whole number or a boolean stands for its text. */
export type MapValue = string | number | boolean;
