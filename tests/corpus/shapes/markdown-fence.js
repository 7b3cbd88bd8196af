```js
const x = 20;
return x + 1;
```
// expect: 21
