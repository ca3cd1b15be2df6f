// Fills the sentences of wording/sentences.yml with figures, as sentences.py does.

const FORMS = {
  amount,
  capital,
  count: (count) => fixed(count, 0),
  fine_share: (share) => `${fixed(share * 100, 1)}%`,
  money,
  ratio: (ratio) => styled(ratio, "ratio"),
  s: (count) => (count === 1 ? "" : "s"),
  share: (share) => styled(share, "share"),
  unit_price: unitPrice,
  usd: (usd) => styled(usd, "usd"),
  wait,
};

const say = (part, figures) => data.rules.parts[part].flatMap((rule) => textsOf(rule, figures));

function phrase(name, figures) {
  for (const rule of data.rules.phrases[name]) {
    for (const text of textsOf(rule, figures)) return text;
  }
  return "";
}

function textsOf(rule, figures) {
  const isThere = (value) => (Array.isArray(value) ? value.length > 0 : Boolean(value));
  const holds = (condition, scope) => isThere(find(condition.replace(/^not /, ""), scope)) !== condition.startsWith("not ");
  return (rule.each ? figures[rule.each] : [{}])
    .map((item) => ({ ...figures, ...item }))
    .filter((scope) => (rule.if?.split(", ") ?? []).every((condition) => holds(condition, scope)))
    .map((scope) => rule.say.replace(/\{([\w.]+):?(\w*)\}/g, (_, path, form) => written(find(path, scope), form, scope)));
}

const find = (path, scope) => path.split(".").filter(Boolean).reduce((value, name) => value?.[name], scope) ?? null;

function written(value, form, scope) {
  if (value === null) return data.noFigure;
  if (Array.isArray(value)) return listing(value.map((item) => written(item, form, scope)));
  if (form in FORMS) return FORMS[form](value);
  return form ? phrase(form, { ...scope, ...value }) : String(value);
}
