import { now } from "./state.js";

const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact" });
const compactLarge = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const short = (n) => (n < 1000 ? compact : compactLarge).format(n);
export const words = (code) => (code ?? "").replaceAll("_", " ");
export const address = (row) => `${row.channel}.${row.account}`;
export const plural = (n, [one, many]) => `${count(n)} ${n === 1 ? one : many}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");

export function duration(ms) {
  for (const [unit, size] of [["d", 864e5], ["h", 36e5], ["min", 6e4], ["s", 1e3], ["ms", 1]]) {
    if (ms >= size) return `${Number((ms / size).toFixed(ms < 10 * size ? 1 : 0))} ${unit}`;
  }
  return ms > 0 ? "<1 ms" : "0 ms";
}

export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function ago(time) {
  const past = now() - Date.parse(time);
  if (Math.abs(past) < 5000) return "just now";
  const minutes = Math.floor(Math.abs(past) / 6e4);
  const inHours = minutes >= 60 && minutes < 1440;
  const span = inHours ? `${Math.floor(minutes / 60)} h ${minutes % 60} min` : duration(Math.abs(past)).replace(/\.\d/, "");
  return past > 0 ? `${span} ago` : `in ${span}`;
}

const clockFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const momentFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });

const minuteFormat = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const dateFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const dayFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "full" });

export const sameDay = (a, b) => new Date(a).toDateString() === new Date(b).toDateString();
export const minute = (time) => minuteFormat.format(new Date(time));
export const date = (time) => dateFormat.format(new Date(time));
export const day = (time) => (sameDay(time, now()) ? "Today" : sameDay(time, now() - 864e5) ? "Yesterday" : dayFormat.format(new Date(time)));
// stamp is a clock time, with its date unless that is today.
export const stamp = (time) => (sameDay(time, now()) ? clock(time) : `${date(time)} ${minute(time)}`);
export const clock = (time) => clockFormat.format(new Date(time));
export const moment = (time) => momentFormat.format(new Date(time));
