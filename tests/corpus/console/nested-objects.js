console.log({ issue: { user: { team: { id: 7 } } } });
// contains: id: 7
// lacks: [Object]
