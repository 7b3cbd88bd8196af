```js
const a = 1;
missingFunction(a);
```
// fails: missingFunction is not defined
// fails: :3:
