// Times as an operator types them: in the browser's time zone, or as a span back from now.

import { now } from "./state.js";

const units = { s: 1e3, m: 6e4, min: 6e4, h: 36e5, d: 864e5 };
const twoDigits = (n) => String(n).padStart(2, "0");
const localDate = (time) => `${time.getFullYear()}-${twoDigits(time.getMonth() + 1)}-${twoDigits(time.getDate())}`;

// justBefore returns the last instant before a whole millisecond, for a bound that includes its end.
export const justBefore = (time) => new Date(new Date(time) - 1).toISOString().replace("Z", "999999Z");

// readTime returns a typed time in RFC 3339, or null. With end, it is the last instant
// of the day, minute or second that was named, so that "until 14:05" includes 14:05:30.
export function readTime(typed, end) {
  const text = typed.trim();
  const [, n, unit] = /^(\d{1,4}) ?(s|min|m|h|d)( ago)?$/i.exec(text) ?? [];
  if (unit) return new Date(now() - n * units[unit.toLowerCase()]).toISOString();
  if (/^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(text)) return Number.isNaN(Date.parse(text)) ? null : text;

  const [, date, hour, minute, second] = /^(\d{4}-\d\d-\d\d)?[ T]*(?:(\d\d?):(\d\d)(?::(\d\d))?)?$/.exec(text) ?? [];
  if (!date && !hour) return null;
  const day = date ?? localDate(new Date(now()));
  const time = new Date(`${day}T${twoDigits(hour ?? 0)}:${minute ?? "00"}:${second ?? "00"}`);
  if (Number.isNaN(time.getTime()) || localDate(time) !== day) return null;
  if (!end) return time.toISOString();
  if (hour) time.setSeconds(time.getSeconds() + (second ? 1 : 60));
  else time.setDate(time.getDate() + 1);
  return justBefore(time);
}

// showTime is the reverse of readTime. What is not an instant stays as it was typed.
export function showTime(text, end) {
  const time = new Date(text);
  if (!text.includes("T") || Number.isNaN(time.getTime())) return text;
  const day = localDate(time) === localDate(new Date(now())) ? "" : localDate(time) + " ";
  const seconds = time.getSeconds() === (end ? 59 : 0) ? "" : ":" + twoDigits(time.getSeconds());
  return `${day}${twoDigits(time.getHours())}:${twoDigits(time.getMinutes())}${seconds}`;
}
