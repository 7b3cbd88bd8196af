interface Row { id: number; tags?: string[] }
type Index<T> = Record<string, T[]>;
function indexBy<T>(items: readonly T[], key: (item: T) => string): Index<T> {
  return items.reduce<Index<T>>((all, item) => ({ ...all, [key(item)]: [...(all[key(item)] ?? []), item] }), {});
}
return indexBy<Row>([{ id: 1 }, { id: 2 }], (row) => (row.id % 2 ? "odd" : "even"));
// expect: {"odd":[{"id":1}],"even":[{"id":2}]}
