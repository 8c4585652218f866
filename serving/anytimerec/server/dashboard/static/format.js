// Numbers and times as people read them. Times are in UTC, as budget periods are.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const clock = (options) => new Intl.DateTimeFormat("en-GB", { timeZone: "UTC", ...options }).format;

export const count = formatter({ maximumFractionDigits: 0 });
const threeDigits = formatter({ maximumSignificantDigits: 3 });
export const amount = (value) => (value < 1000 ? threeDigits(value) : count(value));
export const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const cents = formatter({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const money = (value) => (value > 0 && value < 0.1 ? amount(value) : cents(value));
export const seconds = (value) => (value > 0 && value < 0.01 ? "<0.01" : amount(Math.round(100 * value) / 100));
export const percent = formatter({ style: "percent", maximumFractionDigits: 1 });
export const quality = (ndcg) => ndcg?.toFixed(4) ?? "–";
export const time = clock({ hour: "2-digit", minute: "2-digit" });
export const day = clock({ day: "numeric", month: "short" });

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

export function duration(ms) {
  const units = [
    ["day", 86_400_000],
    ["hour", 3_600_000],
    ["minute", 60_000],
  ];
  const [unit, unitMs] = units.find(([, length]) => ms >= 2 * length) ?? ["second", 1000];
  return plural(Math.max(Math.floor(ms / unitMs), 0), unit);
}

export const ago = (ms) => (ms < 1000 ? "just now" : `${duration(ms)} ago`);
