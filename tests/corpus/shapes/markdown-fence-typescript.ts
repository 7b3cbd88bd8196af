```typescript
const names: string[] = ["a"];
names.length
```
// expect: 1
