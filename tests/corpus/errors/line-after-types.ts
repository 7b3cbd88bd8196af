interface Row {
  id: number;
}
enum Kind { A, B }
import path from "node:path";
const rows: Row[] = [];
return rows[0].id + path.sep + Kind.A;
// fails: TypeError
// fails: :7:
