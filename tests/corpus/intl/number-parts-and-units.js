console.log(new Intl.NumberFormat("de-DE", { style: "currency", currency: "EUR" }).formatToParts(-1234.5));
for (const unit of ["megabyte", "hour", "celsius", "kilometer-per-hour"]) {
  console.log(["short", "long", "narrow"].flatMap((unitDisplay) => [1, 2.5].map((n) => n.toLocaleString("en-US", { style: "unit", unit, unitDisplay }))).join(" | "));
}
// same as Node
