console.log(`Hello, ${process.env.GREETED ?? "world"}`);
